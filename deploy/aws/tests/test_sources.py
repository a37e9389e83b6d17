"""The two files that all three ways are made from."""

import json
import re
import unittest

from botocore.session import Session
from cases import ACCOUNT, DEPLOY, EVENTS, PATTERNS, Case, controller_policy

INLINE_POLICY_LIMIT = 10_240


class SourcesTest(unittest.TestCase):
    def test_the_samples_and_the_patterns_are_the_kinds_that_kerf_reads(self) -> None:
        code = (DEPLOY.parent / "crates/aws/src/names.rs").read_text()
        read = set(re.findall(r'\("\w+", "(aws\.\w+)", "([^"]+)"\)', code))
        self.assertEqual({(event["source"], event["detail-type"]) for event in EVENTS}, read)
        self.assertCountEqual(
            PATTERNS.values(), [{"source": [source], "detail-type": [kind]} for source, kind in read]
        )

    def test_the_policy_fits_a_role_everywhere_with_the_longest_names(self) -> None:
        partitions = Session().get_data("partitions")["partitions"]
        self.assertGreater(len(partitions), 3)
        for partition in partitions:
            role = f"arn:{partition['id']}:iam::{ACCOUNT}:role" + "/".ljust(511, "x") + "/" + "x" * 64
            settings = {"ClusterName": "x" * 100, "ExistingNodeRoleArn": role, "QueueName": "x" * 80}
            policy = controller_policy(Case(partition["id"], max(partition["regions"], key=len), settings))
            # IAM does not count white space.
            self.assertLessEqual(len(json.dumps(policy, separators=(",", ":"))), INLINE_POLICY_LIMIT)
