"""Small valid requests, and a view of the simulator that holds every reply against botocore's model."""

import json

from emr_reconciler.simulator import ServiceError
from emr_reconciler.simulator.shapes import service_model, violations

READY = 300


def step(name="step", action="CONTINUE", args=()):
    return {"Name": name, "ActionOnFailure": action, "HadoopJarStep": {"Jar": "job.jar", "Args": list(args)}}


def group(role, count=1, **more):
    return {"InstanceRole": role, "InstanceType": "m5.xlarge", "InstanceCount": count, **more}


def fleet(role, on_demand=1, **more):
    types = [{"InstanceType": "m5.xlarge"}]
    return {
        "InstanceFleetType": role,
        "TargetOnDemandCapacity": on_demand,
        "InstanceTypeConfigs": types,
        **more,
    }


def launch_request(keep_alive=True, protected=False, groups=None, fleets=None, **more):
    instances = {"KeepJobFlowAliveWhenNoSteps": keep_alive, "TerminationProtected": protected}
    if groups:
        instances["InstanceGroups"] = groups
    elif fleets:
        instances["InstanceFleets"] = fleets
    else:
        instances |= {"MasterInstanceType": "m5.xlarge", "SlaveInstanceType": "m5.xlarge", "InstanceCount": 3}
    request = {"Name": "test", "ReleaseLabel": "emr-7.13.0", "Instances": instances}
    request |= {"ServiceRole": "role", "JobFlowRole": "profile", **more}
    return {name: value for name, value in request.items() if value is not None}


class Wire:
    """A client without the socket."""

    def __init__(self, sim):
        self.sim = sim

    def __call__(self, operation, **params):
        reply = self.sim.respond({"X-Amz-Target": f"ElasticMapReduce.{operation}"}, json.dumps(params).encode())
        if reply is None:
            raise ServiceError("no reply", "")
        document = json.loads(reply.body)
        if reply.status != 200:
            raise ServiceError(document["__type"], document["Message"])
        shape = service_model().operation_model(operation).output_shape
        if shape is None:
            assert document == {}
        else:
            # EMR itself breaks the model in one place: it sends unset Kerberos attributes as {}.
            assert [text for text in violations(shape, document) if "kerberosAttributes." not in text] == []
        return document

    def launch(self, **options):
        return self("RunJobFlow", **launch_request(**options))["JobFlowId"]

    def launch_and_wait(self, **options):
        cluster_id = self.launch(**options)
        self.sim.clock.advance(READY)
        return cluster_id

    def describe(self, cluster_id):
        return self("DescribeCluster", ClusterId=cluster_id)["Cluster"]

    def ending(self, cluster_id):
        status = self.describe(cluster_id)["Status"]
        return status["State"], status["StateChangeReason"].get("Code")

    def add_steps(self, cluster_id, *steps):
        return self("AddJobFlowSteps", JobFlowId=cluster_id, Steps=steps)["StepIds"]

    def pages(self, operation, **params):
        member = operation.removeprefix("List")
        while True:
            reply = self(operation, **params)
            yield reply[member]
            if "Marker" not in reply:
                return
            params["Marker"] = reply["Marker"]

    def all(self, operation, **params):
        return [item for page in self.pages(operation, **params) for item in page]

    def steps(self, cluster_id):
        return self.all("ListSteps", ClusterId=cluster_id)[::-1]

    def step_states(self, cluster_id):
        return [item["Status"]["State"] for item in self.steps(cluster_id)]

    def group(self, cluster_id, role):
        groups = self.all("ListInstanceGroups", ClusterId=cluster_id)
        return next(item for item in groups if item["InstanceGroupType"] == role)

    def fleet(self, cluster_id, role):
        fleets = self.all("ListInstanceFleets", ClusterId=cluster_id)
        return next(item for item in fleets if item["InstanceFleetType"] == role)

    def modify_group(self, cluster_id, role, **change):
        change["InstanceGroupId"] = self.group(cluster_id, role)["Id"]
        self("ModifyInstanceGroups", ClusterId=cluster_id, InstanceGroups=[change])
