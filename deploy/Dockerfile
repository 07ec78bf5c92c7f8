# Every command, with Java, Spark and the Kafka connector inside. From the repository's root:
#   docker build -f deploy/Dockerfile -t query-interests .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/*

ENV INTERESTS_CACHE=/opt/cache
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir "/source[all]" \
    && python -c "import interests.spark.installation as jvm; jvm.installed_spark().connector()" \
    && useradd --uid 10001 --create-home interests \
    && install -d -o interests /data

USER 10001
WORKDIR /data
ENTRYPOINT ["tini", "--", "interests"]
CMD ["--help"]
