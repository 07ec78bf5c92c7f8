// Keeps the panels fresh. Each polls by itself, so that a slow one cannot leave another out of date.

import { refreshOverview } from "./overview.js";
import { refreshProfile } from "./profile.js";
import { allowSending } from "./query.js";

const POLL_MS = 700;

function poll(refresh) {
  refresh().finally(() => setTimeout(poll, POLL_MS, refresh));
}

poll(async () => {
  if ((await refreshOverview()).can_send) allowSending();
});
poll(refreshProfile);
