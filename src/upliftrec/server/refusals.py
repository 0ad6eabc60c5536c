"""Every 4xx has one short sentence or a few, under `detail`."""

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.responses import JSONResponse, Response


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail[:2000]}, status, headers)


def bad_input(error: Exception) -> Response:
    """Unlike FastAPI's own answer, this does not echo the input, which may be huge or hold NaN."""
    if not isinstance(error, RequestValidationError | ValidationError):
        return refusal(422, str(error))
    causes = {}
    brief = {"include_input": False} if isinstance(error, ValidationError) else {}
    for problem in error.errors(**brief)[:50]:
        # Of the ways that a field may be written, the last tried is the most general.
        field, *within = [x for x in problem["loc"] if x != "query"] or ["The body"]
        place = str(field)[:60] + "".join(f"[{x}]" for x in within if isinstance(x, int))
        causes[field] = f"{place}: {problem['msg']}."
    return refusal(422, " ".join(list(causes.values())[:5]))
