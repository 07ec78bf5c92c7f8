#!/bin/sh
# sh cli.sh REDIS_URL USER
redis-cli -u "$1" GET "interests:user:$2" | jq -r '.top[] | "\(.category) \(.score)"'
