"""Figures as people read them."""


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{number(seconds / length)} {unit}"
    return f"{number(seconds)} s" if seconds >= 0.9995 else f"{number(seconds * 1000)} ms"


def number(value: float) -> str:
    """To three digits, and in full from a thousand up."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 999.5 else f"{value:.3g}"


def figure(value: float) -> str:
    """To four digits, and without an exponent from a thousand up to a trillion."""
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e12 else f"{value:.4g}"


def metric(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1000 or value == 0 else figure(value)


def fixed(value: float | None, digits: int) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def signed(value: float) -> str:
    """A change of a metric, or a weight."""
    if abs(value) >= 1000:
        return "+" * (value > 0) + figure(value)
    return f"{value:+.4f}" if abs(value) >= 1e-4 or value == 0 else f"{value:+.2g}"


def percent(share: float | None) -> str:
    """With more digits where a small share would look like none."""
    if share is None:
        return "–"
    return f"{100 * share:.2g}%" if 1e-6 < share < 0.001 else f"{100 * share:.1f}%"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def idle_hosts(trees: dict[str, int] | None, earlier: str | None) -> list[str]:
    """A sentence for each host to which a run has given no tree. `earlier` is that of --from."""
    to, beyond = (" to the earlier model", " beyond that model") if earlier else ("", "")
    return [
        f"{host} added nothing{to}: it got no tree in this run. Its columns showed no more than "
        f"chance{beyond}, or too few customers matched, or early stopping took its trees back."
        for host, count in (trees or {}).items()
        if not count
    ]
