#!/usr/bin/env bash
# Quantizes a model with nothing but curl (7.76 or newer) and jq, and fills the folder `results`.
#
#   QUANTRY_URL=http://127.0.0.1:8000 QUANTRY_API_KEY=… ./quantize.sh MODEL SAMPLES [RECIPE]
#
# Exits with 0 if the model passed, 1 if it missed its budget, and 3 if there is no verdict.
set -Eeuo pipefail
trap 'exit 3' ERR

(($# >= 2)) || { echo "Usage: $0 MODEL SAMPLES [RECIPE]" >&2; exit 2; }
model=$1 samples=$2 recipe=${3:-'{}'}
api=${QUANTRY_URL:-http://127.0.0.1:8000}/v1
answer=$(mktemp)
trap 'rm -f "$answer"' EXIT
mkdir -p results
rm -f results/{model.onnx,model.zip,report.json,junit.xml,summary.md,report.html}

# Prints the answer. It goes through a file, which curl empties before it tries again.
call() {
  : > "$answer"
  curl --silent --show-error --fail-with-body --retry 6 --retry-connrefused --output "$answer" \
    ${QUANTRY_API_KEY:+--header "Authorization: Bearer $QUANTRY_API_KEY"} "${@:2}" "$api/$1" \
    || { jq -r '.detail // empty' "$answer" >&2; return 3; }
  cat "$answer"
}

upload() {
  local name
  name=$(jq -rn --arg name "$(basename "$2")" '$name | @uri')
  call "$1?name=$name" --request POST --globoff --upload-file "$2" | jq -r .id
}

model_id=$(upload models "$model")
dataset_id=$(upload datasets "$samples")
request=$(jq -n --arg model "$model_id" --arg dataset "$dataset_id" --argjson recipe "$recipe" \
  '{model: $model, dataset: $dataset, recipe: $recipe}')

# With a key, a request that curl sends twice still makes one job.
key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
job=$(call jobs --header "Idempotency-Key: $key" --header 'Content-Type: application/json' \
  --data "$request")
id=$(jq -r .id <<< "$job")
while [[ $(jq -r .status <<< "$job") =~ queued|running ]]; do
  job=$(call "jobs/$id?wait=30" --retry-all-errors)
done

# These three exist for a job that failed too, and say why.
call "jobs/$id/report?format=junit" > results/junit.xml
call "jobs/$id/report?format=markdown" > results/summary.md
call "jobs/$id/report?format=html" > results/report.html
jq -r '"\(.id): \(.summary // .error.message // .status)"' <<< "$job"
[[ $(jq -r .status <<< "$job") == succeeded ]] || exit 3

call "jobs/$id/report" > results/report.json
# A model with external data comes as a zip.
file=$(jq -r '.artifacts[].name | select(startswith("model."))' <<< "$job")
call "jobs/$id/model" > "results/$file"
[[ $(jq -r .verdict <<< "$job") != failed ]] || exit 1
