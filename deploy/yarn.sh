#!/bin/sh
# submit.sh for YARN in cluster mode, where YARN also restarts the driver. Paths must be on HDFS or S3.
#
#   FOLDER/yarn.sh [SPARK-SUBMIT OPTIONS] -- train|tfidf|stream|backfill|rebuild [ARGUMENTS]
set -eu

# The overheads are for Python: the driver, and two workers on each executor.
# The wait is for the jobs' own checks, which come before they start Spark.
exec "$(dirname "$0")/submit.sh" \
    --master yarn \
    --deploy-mode cluster \
    --conf spark.pyspark.driver.python=./env/python \
    --conf spark.driver.memoryOverhead=2g \
    --conf spark.executor.cores=2 \
    --conf spark.executor.memoryOverhead=2g \
    --conf spark.dynamicAllocation.enabled=false \
    --conf spark.yarn.am.attemptFailuresValidityInterval=1h \
    --conf spark.executor.failuresValidityInterval=1h \
    --conf spark.yarn.am.waitTime=30min \
    "$@"
