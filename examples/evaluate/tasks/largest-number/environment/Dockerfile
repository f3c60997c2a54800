FROM debian:12
USER root
WORKDIR /app
COPY largest.sh .
RUN chmod 755 largest.sh
