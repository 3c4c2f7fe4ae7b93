# Add to .gitlab-ci.yml, and set these CI/CD variables:
#   QUANTRY_SOURCE   where pip finds Quantry: git+https://…@TAG, or the URL of a wheel
#   QUANTRY_URL      the service; without it the runner does the work
#   QUANTRY_API_KEY  from `quantry keys create`; mask it
quantize:
  image: python:3.12
  before_script:
    - python -m pip install "${QUANTRY_SOURCE:?Set the variable QUANTRY_SOURCE}"
  script:
    - mkdir -p results
    # To set a baseline, or to accept a change, commit results/report.json as baseline.json.
    - if [ -f baseline.json ]; then set -- --baseline baseline.json; fi
    - >-
      quantry quantize model.onnx --data samples.npz --scheme int8 --budget sqnr_db=25
      --name "$CI_PROJECT_PATH" --tag "commit=$CI_COMMIT_SHA"
      -o results/model.onnx --report results/report.json --junit results/junit.xml
      --markdown results/summary.md --html results/report.html "$@"
  artifacts:
    when: always
    expose_as: Quantry
    paths:
      - results/
    reports:
      junit: results/junit.xml
