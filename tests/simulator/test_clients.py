import http.client
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectionClosedError, EndpointConnectionError

from emr_reconciler.safe_crt import WITHOUT_RNDR
from tests.simulator.emr_requests import READY, launch_request

ONE_ATTEMPT = Config(retries={"total_max_attempts": 1})


@pytest.fixture
def url(sim):
    with sim.serve() as address:
        yield address


def test_boto3_sees_identity_replies_errors_and_dropped_connections(sim, clock, url):
    assert boto3.client("sts", endpoint_url=url).get_caller_identity()["Account"] == "123456789012"
    client = boto3.client("emr", "eu-west-1", endpoint_url=url, config=ONE_ATTEMPT)
    launched = client.run_job_flow(**launch_request())
    assert launched["ClusterArn"].startswith("arn:aws:elasticmapreduce:eu-west-1:123456789012:cluster/j-")
    status = client.describe_cluster(ClusterId=launched["JobFlowId"])["Cluster"]["Status"]
    assert status["Timeline"]["CreationDateTime"].timestamp() == clock.now()
    with pytest.raises(client.exceptions.InvalidRequestException, match="'j-X' is not valid"):
        client.describe_cluster(ClusterId="j-X")
    sim.inject("ListClusters", "error")
    with pytest.raises(ClientError) as raised:
        client.list_clusters()
    assert raised.value.response["ResponseMetadata"]["HTTPStatusCode"] == 500
    sim.inject("RunJobFlow", "lose_reply")
    with pytest.raises(ConnectionClosedError):
        client.run_job_flow(**launch_request())
    assert len(client.list_clusters()["Clusters"]) == 2


def test_clients_in_several_threads_lose_nothing(sim, url):
    client = boto3.client("emr", endpoint_url=url)
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: client.run_job_flow(**launch_request())["JobFlowId"], range(80)))
    assert ids == set(sim.clusters)
    assert len(ids) == 80


def test_stopping_closes_connections_that_were_kept_alive(sim):
    with sim.serve() as url:
        client = boto3.client("emr", endpoint_url=url, config=ONE_ATTEMPT)
        client.list_clusters()
    with pytest.raises((ConnectionClosedError, EndpointConnectionError)):
        client.list_clusters()


def test_bad_requests_are_refused_on_one_connection(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    target = {"X-Amz-Target": "ElasticMapReduce.ListClusters"}
    connection.connect()
    first_socket = connection.sock
    for body, headers, code in [
        ("{", target, "SerializationException"),
        ("[]", target, "SerializationException"),
        ("Action=AssumeRole", {}, "UnknownOperationException"),
    ]:
        connection.request("POST", "/", body, headers)
        response = connection.getresponse()
        assert (response.status, json.load(response)["__type"]) == (400, code)
    assert connection.sock is first_socket
    connection.request("POST", "/", headers=target | {"Content-Length": str(2**40)})
    assert connection.getresponse().status == 413


@pytest.mark.skipif(not shutil.which("aws"), reason="needs the AWS CLI")
def test_the_aws_cli(clock, url):
    def aws(command):
        arguments = ["aws", "--endpoint-url", url, "emr", *command.split()]
        return json.loads(subprocess.check_output(arguments, env=os.environ | WITHOUT_RNDR))

    cluster_id = aws(
        "create-cluster --release-label emr-7.13.0 --use-default-roles --applications Name=Spark"
        " --instance-type m5.xlarge --instance-count 3"
    )["ClusterId"]
    assert len(aws(f"add-steps --cluster-id {cluster_id} --steps Type=Spark,Args=[job.py]")["StepIds"]) == 1
    clock.advance(READY)
    cluster = aws(f"describe-cluster --cluster-id {cluster_id}")["Cluster"]
    assert (cluster["Status"]["State"], len(cluster["InstanceGroups"])) == ("RUNNING", 2)
    assert [item["Id"] for item in aws("list-clusters --active")["Clusters"]] == [cluster_id]
