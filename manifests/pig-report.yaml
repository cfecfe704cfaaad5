# yaml-language-server: $schema=.schema.json
# A Pig report on web server logs. The script gets E_PARALLELS, a reducer count that suits the cluster: 15 here.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: pig-report
spec:
  releaseLabel: emr-7.13.0
  applications: [Hadoop, Pig]
  logUri: s3://amzn-s3-demo-logging-bucket/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    masterInstanceType: m5.xlarge
    slaveInstanceType: m5.xlarge
    instanceCount: 5
    keepJobFlowAliveWhenNoSteps: false
  bootstrapActions:
    # On a release label this is sent as a mapred-site configuration.
    - configureHadoop: [-m mapreduce.map.output.compress=true]
  steps:
    - name: report
      pig:
        script: ./jobs/traffic_report.pig
        variables:
          INPUT: s3://amzn-s3-demo-bucket/web-logs/2027-01
          OUTPUT: s3://amzn-s3-demo-bucket/reports/2027-01
