"""Lists over HTTP."""

from upliftrec.errors import import_extra

for _module in ("fastapi", "uvicorn", "prometheus_client"):
    import_extra(_module, "serve")
