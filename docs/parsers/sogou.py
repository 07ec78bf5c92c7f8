"""Rows of a Sogou query log, shipped by Filebeat: --parser sogou:from_filebeat"""

import json


def from_filebeat(record):
    event = json.loads(record)
    _, user, query, *_ = event["message"].split("\t")
    # The row has only a time of day, so the search takes the time at which Filebeat read it.
    return {"user_id": user, "query": query.removeprefix("[").removesuffix("]"), "ts": event["@timestamp"]}
