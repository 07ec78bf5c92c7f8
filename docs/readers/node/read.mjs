// npm install && node read.mjs REDIS_URL USER
import { createClient } from "redis";

const [url, user] = process.argv.slice(2);
const redis = await createClient({ url }).connect();
const value = await redis.get(`interests:user:${user}`);
for (const { category, score } of value ? JSON.parse(value).top : []) {
  console.log(`${category} ${score}`);
}
await redis.close();
