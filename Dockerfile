# The service, over the archive that scripts/package leaves in this folder. This file has not been built.
#
#   docker build -t vortica .
#   docker run --gpus all -e VORTICA_TOKEN -p 8464:8464 -v vortica:/var/lib/vortica --stop-timeout 120 vortica
#
# The base's glibc must be no older than that of the machine that made the archive.
FROM ubuntu:24.04
ADD vortica-*.tar.xz /opt/
RUN ln -s /opt/vortica-*/bin/vortica /usr/local/bin/ && useradd --system --create-home --home-dir /var/lib/vortica vortica
USER vortica
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility VORTICA_CACHE_DIR=/var/lib/vortica/cache
VOLUME /var/lib/vortica
EXPOSE 8464
ENTRYPOINT ["vortica"]
CMD ["serve", "--listen", "0.0.0.0:8464", "--data-dir", "/var/lib/vortica/data", "--device", "all"]
