# From the top of the checkout:  docker build -f deploy/Dockerfile -t threadmill:0.1.0 .
# To add your own tools, see "The image" in docs/deployment.md.

# Debian 12, or an image made from it.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
ARG DEBIAN_FRONTEND=noninteractive
COPY deploy/build-packages.txt /
RUN apt-get update \
    && xargs -a /build-packages.txt apt-get install -y --no-install-recommends dpkg-dev file
COPY . /source
# How many files to compile at once. Empty is one for each CPU.
ARG JOBS=
RUN cmake -S /source -B /build -G Ninja \
    && cmake --build /build --parallel "${JOBS:-$(nproc)}" \
    && cpack --config /build/CPackConfig.cmake -B /package

FROM ${BASE}
ARG DEBIAN_FRONTEND=noninteractive
COPY --from=build /package/*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/*.deb ca-certificates \
    && apt-get clean \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
    && groupadd --gid 10001 threadmill \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home threadmill \
    && install -d -m 700 -o 10001 -g 10001 /var/lib/threadmill
# A number, because Kubernetes cannot tell that a name is not root's.
USER 10001:10001
# Only /tmp and the default data_dir must be writable. Many programs write to their home.
ENV HOME=/tmp LANG=C.UTF-8 STATE_DIRECTORY=/var/lib/threadmill
VOLUME /var/lib/threadmill
WORKDIR /tmp
EXPOSE 50051 8080 9464
# The server reaps orphans itself. An init process would show the environment to handlers in /proc.
ENTRYPOINT ["threadmill"]
CMD ["serve"]
