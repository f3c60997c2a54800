[ "$(printf '%s\n' 9 10 -20 | /app/largest.sh)" = 10 ]
