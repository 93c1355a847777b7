# From the top of the repository: docker build -f server/packaging/Dockerfile -t zabra .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package zabra --package zabra-bench

FROM debian:bookworm-slim
# The server loads this library when Kerberos is configured.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/*
# A fixed id, to which volumes can be given.
RUN useradd --uid 1000 --user-group zookeeper \
    && install -d -o zookeeper -g zookeeper /conf /data /datalog \
    && printf '%s\n' tickTime=2000 initLimit=10 syncLimit=5 \
        dataDir=/data dataLogDir=/datalog clientPort=2181 >/conf/zoo.cfg
COPY --from=build /source/target/release/zabra /source/target/release/zabra-bench /usr/local/bin/
COPY LICENSE /usr/share/doc/zabra/
USER 1000:1000
VOLUME /data /datalog
EXPOSE 2181 2888 3888 8080
ENTRYPOINT ["zabra"]
CMD ["serve", "/conf/zoo.cfg"]
