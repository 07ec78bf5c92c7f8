#!/bin/sh
# Packs all that a Spark cluster lacks into one folder: the Python packages and the Kafka connector's jars.
# After this, nothing needs a network. Run it on the cluster's kind of machine, with the Python that every node has.
#
#   [PYTHON=python3.12] [EXTRAS=jobs,s3] deploy/pack.sh FOLDER SPARK_VERSION SCALA_VERSION
#
# `spark-submit --version` prints both versions.
set -eu

if [ $# -ne 3 ] || [ -e "$1" ]; then
    echo "usage: $0 NEW_FOLDER SPARK_VERSION SCALA_VERSION" >&2
    exit 2
fi
bundle=$1
deploy=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}

# redis-py needs async-timeout before Python 3.11.3, and the nodes' Python may be older than this one.
"$python" -m pip install --quiet --target "$bundle/env/packages" "$deploy/..[${EXTRAS:-jobs}]" async-timeout
# Thousands of files that no job needs, and that every node would have to unpack.
(cd "$bundle/env/packages" && find pandas pyarrow scipy sklearn -type d \( -name tests -o -name include \) -prune -exec rm -r {} +)

# Compiled packages fit one minor version of Python, so the launcher asks for it by name.
name=$("$python" -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
sed "s/@PYTHON@/$name/" "$deploy/python.in" >"$bundle/env/python"
chmod +x "$bundle/env/python"

PYTHONPATH="$bundle/env/packages" "$python" -P "$deploy/connector.py" "$2" "$3" "$bundle/jars"
tar -C "$bundle/env" -cf "$bundle/env.tar" .
gzip -1 "$bundle/env.tar"
cp "$deploy/submit.sh" "$deploy/yarn.sh" "$bundle"
echo "Packed. Run a job with: $bundle/submit.sh --master URL -- train|stream ..." >&2
