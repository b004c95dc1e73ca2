"""Generated HTTP traffic with planted families of servers, written as Zeek writes it."""

import json

import numpy as np

FAMILIES = ("site", "beacon", "download", "tracker")
_BROWSERS = [f"Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/{n}.0" for n in (120, 128)]
_TYPES = {"ts": "time", "id.resp_p": "port", "resp_mime_types": "vector[string]"}
_TYPES |= {"rtt": "interval", "AA": "bool", "answers": "vector[string]"}


def _request(family, rng):
    word = "".join(rng.choice(list("abcdefghijklmnop"), 6))
    if family == "site":
        kind, mime = [("css", "text/css"), ("png", "image/png")][rng.integers(2)]
        return "GET", f"/static/{word}.{kind}", mime, rng.lognormal(9, 1)
    if family == "beacon":
        return "POST", f"/gate.php?bot={rng.bytes(6).hex()}", "text/plain", rng.lognormal(3, 1)
    if family == "download":
        return "GET", f"/files/v2/{word}.exe", "application/x-dosexec", rng.lognormal(13, 1)
    return "GET", f"/p.gif?ref={word}&n={rng.integers(999)}", "image/gif", 43


def planted_traffic(servers=48, seed=0, hours=6):
    """Connections in order of time, and each domain's family. A fifth of requests are strays."""
    rng = np.random.default_rng(seed)
    connections, families = [], {}
    for server in range(servers):
        name = "".join(rng.choice(list("qrstuvwxyz"), 8))
        domain = f"{name}.{rng.choice(['example', 'test', 'co.uk'])}"
        families[domain] = family = FAMILIES[server % len(FAMILIES)]
        for _ in range(rng.integers(8, 20)):
            stray = rng.random() < 0.2
            method, uri, mime, size = _request(rng.choice(FAMILIES) if stray else family, rng)
            connections.append(
                {
                    "ts": round(1.7e9 + rng.uniform(0, hours * 3600), 6),
                    "uid": f"C{rng.bytes(8).hex()}",
                    "id.orig_h": f"10.0.0.{rng.integers(1, 6)}",
                    "id.resp_h": f"192.0.2.{server % 250}",
                    "id.resp_p": 80,
                    "method": method,
                    "host": f"{rng.choice(['www', 'cdn'])}.{domain}",
                    "uri": uri,
                    "user_agent": str(rng.choice(_BROWSERS)),
                    "response_body_len": int(size),
                    "status_code": int(rng.choice([200, 200, 200, 404])),
                    "resp_mime_types": [mime],
                }
            )
    return sorted(connections, key=lambda connection: connection["ts"]), families


def as_tabbed(connections):
    names = list(dict.fromkeys(name for connection in connections for name in connection))

    def cell(value):
        if isinstance(value, list):
            return ",".join(value) or "(empty)"
        if isinstance(value, bool):
            return "FT"[value]
        text = "-" if value is None else str(value).replace("\t", r"\x09")
        return text or "(empty)"

    lines = [r"#separator \x09", "#set_separator\t,", "#empty_field\t(empty)", "#unset_field\t-"]
    lines += ["#path\thttp", "\t".join(["#fields", *names])]
    lines += ["\t".join(["#types", *(_TYPES.get(name, "string") for name in names)])]
    lines += ["\t".join(cell(row.get(name)) for name in names) for row in connections]
    return "\n".join([*lines, "#close\t2023-11-15-00-00-00", ""])


def as_cut(connections):
    """The log as `zeek-cut -m` writes it: one plain row of names."""
    lines = as_tabbed(connections).replace("#fields\t", "").splitlines(keepends=True)
    return "".join(line for line in lines if line[0] != "#")


def as_json(connections):
    return "".join(json.dumps(connection) + "\n" for connection in connections)
