#!/bin/sh
# Makes the passwords and the certificate: sh secrets.sh FOLDER HOST:PORT...
#
# Name each NATS server as its clients reach it. FOLDER gets a folder for each kind of reader: nats/ and database/ for
# the servers, and admin/, bot/ and viewer/ to give as RELAY_SECRETS_DIR. A second call changes nothing.
set -eu
[ $# -ge 2 ] || { echo "Usage: sh secrets.sh FOLDER HOST:PORT..." >&2 && exit 2; }
mkdir -p "$1" && chmod 700 "$1" && cd "$1" && shift
[ ! -f nats/passwords.conf ] || exit 0
mkdir -p nats database admin bot viewer

names=DNS:localhost,IP:127.0.0.1
for server in "$@"; do
  case ${server%:*} in *[!0-9.]*) names=$names,DNS:${server%:*} ;; *) names=$names,IP:${server%:*} ;; esac
done
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=reprorelay \
  -addext "subjectAltName=$names" -addext keyUsage=digitalSignature,keyCertSign \
  -keyout nats/server.key -out nats/server.pem 2>/dev/null
chmod 644 nats/server.key

admin=$(openssl rand -hex 24) bot=$(openssl rand -hex 24) database=$(openssl rand -hex 24)
urls() { who=$1 && shift && for server in "$@"; do printf 'tls://%s@%s,' "$who" "$server"; done | sed 's/,$//'; }
urls "admin:$admin" "$@" >admin/relay_nats_url
urls "bot:$bot" "$@" | tee viewer/relay_nats_url >bot/relay_nats_url
for reader in admin bot viewer; do cp nats/server.pem $reader/ca.pem; done
printf %s "$database" >database/password
[ -z "${DATABASE:-}" ] || printf 'postgresql+psycopg://relay:%s@%s/relay' "$database" "$DATABASE" |
  tee admin/relay_database_url >viewer/relay_database_url
openssl rand -hex 24 >viewer/relay_view_token
printf 'ADMIN_PASSWORD: "%s"\nBOT_PASSWORD: "%s"\n' "$admin" "$bot" >nats/passwords.conf
