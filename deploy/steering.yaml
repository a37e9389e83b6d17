# Optional, beside rbac.yaml. It lets kerf hold kube-scheduler to a plan, by giving each planned pod a
# toleration of its node's kerf.dev/gate taint. Without it kerf still works, unsteered.
#
# The right to patch pods would also allow changing any pod's image. The policy, which comes first so
# that the right never exists without it, narrows it to that one toleration. Needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kerf-steering
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    # Must name the same account as the binding at the end of this file.
    - name: is-kerf
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:karpenter'
  variables:
    - {name: spec, expression: dyn(object.spec)}
    - {name: oldSpec, expression: dyn(oldObject.spec)}
    - {name: meta, expression: dyn(object.metadata)}
    - {name: oldMeta, expression: dyn(oldObject.metadata)}
    - {name: tolerations, expression: "has(object.spec.tolerations) ? object.spec.tolerations : []"}
    - {name: oldTolerations, expression: "has(oldObject.spec.tolerations) ? oldObject.spec.tolerations : []"}
  validations:
    - message: kerf may change nothing in a pod's spec but its tolerations
      expression: >-
        variables.oldSpec.all(field, field in variables.spec) &&
        variables.spec.all(field, field == 'tolerations' ||
          (field in variables.oldSpec && variables.spec[field] == variables.oldSpec[field]))
    # The API server changes these two fields itself.
    - message: kerf may not change a pod's metadata
      expression: >-
        variables.oldMeta.all(field, field == 'managedFields' || field in variables.meta) &&
        variables.meta.all(field, field in ['generation', 'managedFields'] ||
          (field in variables.oldMeta && variables.meta[field] == variables.oldMeta[field]))
    - message: kerf may only add tolerations of kerf.dev/gate, with operator Equal and effect NoSchedule
      expression: >-
        variables.oldTolerations.all(t, t in variables.tolerations) &&
        variables.tolerations.all(t, t in variables.oldTolerations ||
          (has(t.key) && t.key == 'kerf.dev/gate' &&
           has(t.operator) && t.operator == 'Equal' &&
           has(t.effect) && t.effect == 'NoSchedule'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kerf-steering
spec:
  policyName: kerf-steering
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kerf-steering
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kerf-steering
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kerf-steering}
subjects:
  - {kind: ServiceAccount, name: karpenter, namespace: kube-system}
