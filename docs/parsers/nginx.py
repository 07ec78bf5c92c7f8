"""nginx's logs: --parser nginx:combined or --parser nginx:escaped_json"""

import re
from urllib.parse import unquote, urlsplit

USER_PARAMETER, QUERY_PARAMETER = "uid", "wd"
REQUEST = re.compile(r'\[(?P<time>[^]]+)\] "[A-Z]+ (?P<url>\S+)')


def combined(line):
    """The default access log, with the user and the query in the URL."""
    request = REQUEST.search(line.decode())
    if not request:  # nginx also logs connections that send no request.
        return None
    parameters = dict(pair.partition("=")[::2] for pair in urlsplit(request["url"]).query.split("&"))
    if QUERY_PARAMETER not in parameters:
        return None
    # The query keeps its percent-encoding: the model decodes it, whether it is UTF-8 or GBK.
    user = unquote(parameters.get(USER_PARAMETER, ""))
    return {"user_id": user, "query": parameters[QUERY_PARAMETER], "ts": request["time"]}


def escaped_json(line):
    """A JSON log_format without escape=json, in which nginx writes a quote or a non-ASCII byte as \\xNN."""

    def unescaped(match):
        code = int(match[1], 16)
        return bytes([code]) if code > 127 else b"\\u%04x" % code

    return re.sub(rb"\\x([0-9A-Fa-f]{2})", unescaped, line)
