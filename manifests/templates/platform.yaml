# yaml-language-server: $schema=../.schema.json
# What a team's job flows share. A template launches nothing: nightly.yaml extends this one.
apiVersion: emr-reconciler/v1
kind: Template
metadata:
  name: platform
vars: # defaults, which a job flow's own vars override
  bucket: amzn-s3-demo-bucket
  environment: staging
  workers: 2
spec:
  releaseLabel: emr-7.13.0
  applications: [Hive, Spark]
  logUri: s3://${{ vars.bucket }}/logs/${{ vars.environment }}
  serviceRole: EMR_DefaultRole
  jobFlowRole: EMR_EC2_DefaultRole
  tags:
    team: data
    environment: ${{ vars.environment }}
  instances:
    instanceGroups:
      - {instanceRole: MASTER, instanceType: m6g.xlarge, instanceCount: 1}
      - instanceRole: CORE
        instanceType: m6g.2xlarge
        instanceCount: ${{ vars.workers }}
  configurations:
    - classification: hive-site
      properties:
        javax.jdo.option.ConnectionURL: jdbc:mysql://metastore.${{ vars.environment }}.example.com:3306/hive
        javax.jdo.option.ConnectionDriverName: org.mariadb.jdbc.Driver
        javax.jdo.option.ConnectionUserName: hive
        # The field `password` of the JSON secret `emr/metastore`, read from Secrets Manager at launch.
        javax.jdo.option.ConnectionPassword: ${{ secrets.emr/metastore#password }}
