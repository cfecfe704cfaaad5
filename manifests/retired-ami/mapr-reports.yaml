# yaml-language-server: $schema=../.schema.json
# AWS no longer supports AMI versions, and may refuse to launch this. It shows how an old job flow reads.
# Pig and Hive on MapR. A step that installs each is added once, ahead of the declared steps.
apiVersion: emr-reconciler/v1
kind: JobFlow
metadata:
  name: mapr-reports
spec:
  amiVersion: 3.3.2
  newSupportedProducts:
    - {name: mapr, args: [--edition, m3, --version, 4.0.2]}
  logUri: s3n://amzn-s3-demo-logging-bucket/emr
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  instances:
    masterInstanceType: m1.large
    slaveInstanceType: m1.xlarge
    instanceCount: 8 # seven workers with four reduce slots each, so E_PARALLELS is 26
    keepJobFlowAliveWhenNoSteps: false
  steps:
    - name: report
      pig:
        script: s3n://amzn-s3-demo-bucket/scripts/traffic_report.pig
        variables:
          INPUT: s3n://amzn-s3-demo-bucket/web-logs
          OUTPUT: s3n://amzn-s3-demo-bucket/reports
    - name: publish
      hive:
        script: s3n://amzn-s3-demo-bucket/scripts/publish.hql
        variables: {REPORTS: s3n://amzn-s3-demo-bucket/reports}
