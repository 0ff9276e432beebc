FROM python:3.12-slim AS build
# For graphs that LangGraph compiles, and for traces: --build-arg EXTRAS=postgres,langgraph,otel
ARG EXTRAS=postgres
WORKDIR /src
COPY pyproject.toml README.md requirements/constraints.txt ./
COPY engine engine
COPY app app
COPY migrations migrations
RUN python -m venv /opt/stepwire \
 && /opt/stepwire/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home stepwire \
 && install --directory --owner stepwire --group stepwire /data
COPY --from=build /opt/stepwire /opt/stepwire
# On this address the server starts only with credentials, or with --no-auth.
ENV PATH=/opt/stepwire/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    STEPWIRE_HOST=0.0.0.0 \
    STEPWIRE_PORT=8000 \
    STEPWIRE_DATABASE_URL=sqlite:////data/stepwire.db
# Put stepwire.json and your graphs here. Without them, the bundled examples are served.
WORKDIR /graphs
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['STEPWIRE_PORT'])); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["stepwire"]
CMD ["serve"]
