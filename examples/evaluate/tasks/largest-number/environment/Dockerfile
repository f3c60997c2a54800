FROM debian:12
WORKDIR /app
COPY largest.sh .
RUN chmod 755 largest.sh
