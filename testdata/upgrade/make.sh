#!/usr/bin/env bash
# Has a released pulsub store some of everything, and prints its database as SQL. df81789.sql was made with:
#
#   git worktree add /tmp/released df81789 && go build -C /tmp/released -o pulsub ./cmd/pulsub
#   testdata/upgrade/make.sh /tmp/released/pulsub > testdata/upgrade/df81789.sql
#
# Never make that file again with a later build. It needs curl, jq, psql and pg_dump.
set -euo pipefail
data=$(mktemp -d)
"$1" --data-dir "$data" --listen 127.0.0.1:18731 2>"$data.log" &
server=$!
trap 'kill $server; wait $server; rm -rf "$data" "$data.log"' EXIT
base=http://127.0.0.1:18731
database="postgres://pulsub@/pulsub?host=$data/run"
call() { curl -sS --fail-with-body -X "$1" "$base$2" ${3:+-d "$3"}; }
until call GET /admin/v2/brokers/ready &>/dev/null; do sleep 0.2; done

{
	call PUT /admin/v2/tenants/shop '{"adminRoles":["ops"],"allowedClusters":["standalone"]}'
	call PUT /admin/v2/namespaces/shop/eu
	call POST /admin/v2/namespaces/shop/eu/retention '{"retentionTimeInMinutes":600,"retentionSizeInMB":100}'
	call POST /admin/v2/namespaces/shop/eu/permissions/app '["produce"]'
	call PUT /admin/persistent/old/standalone/ns/legacy/partitions 2

	orders=/admin/v2/persistent/shop/eu/orders
	call PUT $orders/partitions 2
	call POST $orders/maxProducers 5
	call POST $orders/deduplicationEnabled true
	call PUT $orders/subscription/billing
	call PUT $orders/subscription/dataflow '{"properties":{"pulsub.kind":"direct"}}'
	call POST $orders/messages '{"producerName":"till","messages":[
		{"payload":"o1","key":"a","sequenceId":1,"properties":{"colour":"grün"}},{"payload":"o2","key":"b","sequenceId":2}]}'

	# m2 and m4 are acknowledged, m1 is parked, and m3 and m5 are out when the dump is taken.
	events=/admin/v2/persistent/shop/eu/events
	call PUT $events '{"team":"web"}'
	call PUT $events/subscription/holes
	call POST $events/messages '{"messages":[{"payload":"m1"},{"payload":"m2"},{"payload":"m3"},{"payload":"m4"},{"payload":"m5"}]}'
	receipts=()
	for _ in 1 2 3 4 5; do
		receipts+=("$(call POST "$events/subscription/holes/receive?max=1&wait=30&deadline=300" | jq -c '{receipt}')")
	done
	call POST $events/subscription/holes/commit "${receipts[1]}"
	call POST $events/subscription/holes/commit "${receipts[3]}"
	call POST $events/subscription/holes/rollback "${receipts[0]}"
	until [[ $(psql -XAtc 'SELECT count(*) FROM pulsub.parked_messages' "$database") != 0 ]]; do sleep 0.2; done

	# Retentions of 0 and 0 meant the server's window, on the topic even over its namespace's five minutes.
	call PUT /admin/v2/namespaces/shop/zeros
	call POST /admin/v2/namespaces/shop/zeros/retention '{"retentionTimeInMinutes":0,"retentionSizeInMB":0}'
	call PUT /admin/v2/namespaces/shop/brief
	call POST /admin/v2/namespaces/shop/brief/retention '{"retentionTimeInMinutes":5,"retentionSizeInMB":-1}'
	call PUT /admin/v2/persistent/shop/zeros/kept
	call PUT /admin/v2/persistent/shop/brief/kept
	call POST /admin/v2/persistent/shop/brief/kept/retention '{"retentionTimeInMinutes":0,"retentionSizeInMB":0}'
	call POST /admin/v2/persistent/shop/zeros/kept/messages '{"messages":[{"payload":"k1"}]}'
	call POST /admin/v2/persistent/shop/brief/kept/messages '{"messages":[{"payload":"k1"}]}'

	# Both forms of the envelope, on a topic that ingests.
	odd=/admin/v2/persistent/shop/eu/odd
	call PUT $odd '{"pulsub.ingest":"true"}'
	call PUT $odd/subscription/s
	call POST "$odd/messages?enveloped=true" "$(jq -nc '{messages: [
		{payload: "e1", key: "/wAB", keyIsBase64: true}, {payload: "e2", properties: {long: ("x" * 3000)}}]}')"

	# A Spark checkpoint after s1, kept as a property so that the test has it.
	spark=/admin/v2/persistent/shop/eu/spark
	call PUT $spark/subscription/query
	call POST $spark/messages '{"messages":[{"payload":"s1"}]}'
	mark=$(call GET '/pulsub/v1/ranges/offsets?topic=shop/eu/spark&subscription=query' | jq -c '.latest["0"] | {offset: "\(.offset)", lineage}')
	call PUT $spark/properties "$mark"
	call POST $spark/messages '{"messages":[{"payload":"s2"}]}'

	# Of l1 and l2 the first is acknowledged. One topic stays on Lite, and the other has moved off it.
	for name in stays moved; do
		lite=/admin/persistent/old/standalone-lite/ns/$name
		call PUT $lite/subscription/s
		call POST $lite/messages '{"messages":[{"payload":"l1"},{"payload":"l2"}]}'
		call POST $lite/subscription/s/skip/1
	done
	"$1" move persistent://old/standalone-lite/ns/moved --cluster standalone --url $base

	call PUT /pulsub/v1/workers/shop/in '{"kind":"publish","topic":"persistent://shop/eu/events"}'
	call PUT /pulsub/v1/workers/shop/out '{"kind":"consume","command":"-TP persistent://shop/eu/orders -S billing"}'
	call POST /pulsub/v1/workers/shop/out/stop
} >&2

pg_dump --schema=pulsub --schema=pulsub_local --no-owner --no-privileges --rows-per-insert=100 "$database" | grep -Ev '^(--|\\|$)'
