"""The figures as Markdown, with the ceilings that follow from them."""

from statistics import median

from tests.benchmarks.speed.report import machine, table

# Added to each round trip: loopback, a database in the same zone, and one in the next.
_DISTANCES_MS = (0, 0.5, 2)
_GIGABIT = 125e6
_CORES = 16
# The share of those that is left to spare.
_HEADROOM = 0.5


def _about(number):
    return f"{float(f'{number:.2g}'):,.0f}"


def _rates(samples):
    rows = []
    for kind in dict.fromkeys(kind for kind, _ in samples):
        one, two = ([sample.rate for sample in samples[kind, count]] for count in (1, 2))
        gain = median(both / alone for alone, both in zip(one, two, strict=True))
        cpu = median(sample.cpu_us for sample in samples[kind, 1])
        rows.append([kind, f"{median(one):,.0f}", f"{median(two):,.0f}", f"{gain:.2f}x", f"{cpu:,.0f}"])
    return table(["Calls a second", "One replica", "Two", "Ratio", "A replica's CPU µs a call"], rows, "lrrrr")


def _costs(costs):
    columns = {
        "Round trips": ("round trips", 1, ".1f"),
        "Bytes, both ways": ("bytes", 1, ",.0f"),
        "Synced commits": ("synced commits", 1, ".1f"),
        "WAL bytes": ("wal bytes", 1, ",.0f"),
        "CPU µs": ("cpu seconds", 1e6, ",.0f"),
        "Chain locked, ms": ("chain seconds", 1e3, ".1f"),
        "Round trips in that": ("chain trips", 1, ".1f"),
    }
    rows = [
        [kind, *(format(cost[key] * scale, style) for key, scale, style in columns.values())]
        for kind, cost in costs.items()
    ]
    return table(["The database's cost", *columns], rows, "l" + "r" * len(columns))


def _ceilings(costs):
    rows = []
    for kind, cost in costs.items():
        held = [cost["chain seconds"] + cost["chain trips"] * ms / 1000 for ms in _DISTANCES_MS]
        by_chain = [_about(1 / seconds) if seconds else "" for seconds in held]
        rows.append([kind, _about(1 / cost["cpu seconds"]), _about(_GIGABIT / cost["bytes"]), *by_chain])
    distances = [f"The chain, {ms} ms away" if ms else "The chain, on loopback" for ms in _DISTANCES_MS]
    return table(["Ceiling, a second", "Each core", "1 Gbit/s", *distances], rows, "lrr" + "r" * len(distances))


def _conclusion(samples, costs, *, write, connections, slots):
    writes = _CORES * _HEADROOM / costs[write]["cpu seconds"]
    replicas = writes * median(sample.cpu_us for sample in samples[write, 1]) / 1e6
    return (
        f"So half of a server with {_CORES} such cores carries about {_about(writes)} writes with `touches` a second,"
        f" which is the work of about {_about(replicas)} busy replicas, with"
        f" {writes * costs[write]['wal bytes'] / 1e6:.0f} MB of WAL a second. A replica opened {connections}"
        f" connections, so the default `max_connections` is spent at {slots // connections} replicas, counting those"
        " that a rolling update adds: raise it first."
    )


def report(samples, costs, idle, *, version, **facts):
    rounds = len(next(iter(samples.values())))
    return "\n\n".join(
        [
            f"{machine()}; PostgreSQL {version}; {rounds} rounds.",
            _rates(samples),
            _costs(costs | {"An idle replica, a second": idle}),
            _ceilings(costs),
            _conclusion(samples, costs, **facts),
        ]
    )
