"""Running a test's configuration on durable pools."""


def durable(url, config=None, lease="30s"):
    """`config` with a database, and with every pool durable unless it says otherwise."""
    config = config or {}
    pools = {"default": {}, **config.get("pools", {})}
    return {**config, "postgres": {"url": url, "lease": lease, **config.get("postgres", {})},
            "pools": {name: {"durable": True, **pool} for name, pool in pools.items()}}
