# From the repository's root: docker build -f deploy/Dockerfile -t stategate:0.1.0 .
# Debian, not Alpine: the expression engine has no build for musl.
FROM python:3.13-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/stategate \
    && /opt/stategate/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'

FROM python:3.13-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/stategate --shell /usr/sbin/nologin stategate \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/stategate
COPY --from=build /opt/stategate /opt/stategate
ENV PATH=/opt/stategate/bin:$PATH STATE_DIRECTORY=/var/lib/stategate
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Mount the folder that holds stategate.yaml here.
WORKDIR /etc/stategate
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["stategate"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
