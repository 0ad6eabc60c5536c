"""Fit and serve on a Spark cluster, with the functions that one machine uses."""

from importlib.util import find_spec

from upliftrec.errors import MissingExtraError, import_extra

for _module in ("pyspark", "pyarrow", "pandas"):
    import_extra(_module, "spark")
if find_spec("pyspark.core") is None:
    raise MissingExtraError(
        "This needs the whole of PySpark, from version 4. pyspark-client has only Spark Connect, "
        "which lacks RDDs. In your UpliftRec checkout, run: pip uninstall pyspark-client && "
        'pip install ".[spark]"'
    )

from upliftrec.spark.estimator import SparkUpliftRec, load  # noqa: E402

__all__ = ["SparkUpliftRec", "load"]
