"""Google Analytics 4's export rows: --parser ga4:searches"""

import json


def searches(record):
    event = json.loads(record)
    if event["event_name"] != "view_search_results":
        return None
    parameters = {one["key"]: one["value"].get("string_value") for one in event["event_params"]}
    return {
        "user_id": event.get("user_id") or event["user_pseudo_id"],
        "query": parameters.get("search_term"),
        "ts": event["event_timestamp"],
    }
