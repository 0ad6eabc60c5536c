"""Fit and serve on a Spark cluster, with the functions that one machine uses."""

from upliftrec.errors import import_extra

for _module in ("pyspark", "pyarrow", "pandas"):
    import_extra(_module, "spark")

from upliftrec.spark.estimator import SparkUpliftRec, load  # noqa: E402

__all__ = ["SparkUpliftRec", "load"]
