# yaml-language-server: $schema=.schema.json
# Hadoop streaming, with a mapper from this folder and Hadoop's own reducer. Try it without a cluster:
#   emr-reconciler run-local manifests/ --name word-count --input README.md
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: word-count
spec:
  releaseLabel: emr-7.13.0
  applications: [Hadoop]
  logUri: s3://amzn-s3-demo-logging-bucket/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    masterInstanceType: m5.xlarge
    slaveInstanceType: m5.xlarge
    instanceCount: 3
    keepJobFlowAliveWhenNoSteps: false
  steps:
    - name: count
      streaming:
        input: s3://amzn-s3-demo-bucket/books
        output: s3://amzn-s3-demo-bucket/word-count # Hadoop refuses a folder that exists
        mapper: python3 ./jobs/split_words.py
        reducer: aggregate
        properties:
          words.shortest: 2 # the mapper reads this as $words_shortest
