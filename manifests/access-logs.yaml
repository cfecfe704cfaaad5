# yaml-language-server: $schema=.schema.json
# An mrjob script that counts the requests in S3 server access logs. With mrjob installed, try it here:
#   emr-reconciler run-local manifests/ --name access-logs --input manifests/samples/access.log
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: access-logs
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
  bootstrapActions:
    - name: Install mrjob # on every node, since the tasks import it
      commands:
        - sudo python3 -m pip install mrjob==0.7.4
  steps:
    - name: count requests
      mrjob:
        script: ./jobs/access_logs.py
        input: s3://amzn-s3-demo-logging-bucket/access/2027-01-*
        output: s3://amzn-s3-demo-bucket/access-report/2027-01
        stages: # the script's steps(); run-local checks that the two agree
          - [mapper, combiner, reducer]
          - [reducer]
        args: [--top, 100]
