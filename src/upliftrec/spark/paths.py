"""Paths as Spark reads them. One with no scheme is on the cluster's default file system."""

import os
from typing import Any

from upliftrec.data.files import FilePath


def hadoop(spark: Any, given: FilePath) -> tuple[Any, Any, Any]:
    """The file system, the path on it, and Hadoop's class for paths. PySpark wraps none."""
    path = spark._jvm.org.apache.hadoop.fs.Path
    root = path(os.path.expanduser(given))  # noqa: PTH111 (Path would merge the slashes of a URL)
    files = root.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
    # Without the checksum files that Hadoop adds on a local disk. A model has its own.
    return (files.getRawFileSystem() if files.getScheme() == "file" else files), root, path


def is_on_cluster(spark: Any, given: FilePath) -> bool:
    """Whether Spark finds a path with no scheme somewhere else than the driver would look."""
    if ":" in os.fspath(given) or not os.fspath(given):  # Hadoop refuses those.
        return False
    files, root, _ = hadoop(spark, given)
    return files.getUri().getScheme() != "file" and bool(files.globStatus(root))
