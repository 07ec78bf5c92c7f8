#!/bin/bash
# Runs a job on a Spark cluster, from the folder that pack.sh made. Your options override those below.
#
#   FOLDER/submit.sh [SPARK-SUBMIT OPTIONS] -- train|tfidf|stream|backfill|rebuild [ARGUMENTS]
set -eu

bundle=$(cd "$(dirname "$0")" && pwd)
options=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    options+=("$1")
    shift
done
case "${2:-}" in
train | tfidf) package=training ;;
stream | backfill | rebuild) package=streaming ;;
*) package= ;;
esac
if [ -z "$package" ] || [ ! -d "$bundle/env" ]; then
    echo "usage: PACKED_FOLDER/submit.sh [SPARK-SUBMIT OPTIONS] -- train|tfidf|stream|backfill|rebuild [ARGUMENTS]" >&2
    exit 2
fi
shift

jars=("$bundle"/jars/*.jar)
# Spark runs a Python worker for each core, so each keeps to one thread. Their memory lies outside the JVM's heap.
exec "${SPARK_HOME:+$SPARK_HOME/bin/}spark-submit" \
    --archives "$bundle/env.tar.gz#env" \
    --jars "$(IFS=, && echo "${jars[*]}")" \
    --conf "spark.pyspark.driver.python=$bundle/env/python" \
    --conf spark.pyspark.python=./env/python \
    --conf spark.executorEnv.POLARS_MAX_THREADS=1 \
    --conf spark.executorEnv.OPENBLAS_NUM_THREADS=1 \
    --conf spark.python.unix.domain.socket.enabled=true \
    --conf spark.python.unix.domain.socket.dir=/tmp \
    ${options[@]+"${options[@]}"} \
    "$bundle/env/packages/$package/job.py" "$@"
