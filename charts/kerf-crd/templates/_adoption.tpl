{{/*
Refuses to take the CRDs over where that would end badly, even with --take-ownership. Takes a dict of
crds and release.
*/}}
{{- define "kerf-crd.checkAdoption" -}}
  {{- /*
  Helm uninstalls by its own record, whoever owns an object by then. The annotations that name the owner
  prove nothing: anyone can change them, and Helm 4 drops them when it applies another chart's crds/ folder.
  */}}
  {{- $owners := list }}
  {{- range .crds }}
    {{- $name := .metadata.name }}
    {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
    {{- $notes := dig "metadata" "annotations" dict $live }}
    {{- if get $notes "meta.helm.sh/release-name" }}
      {{- $owners = append $owners (list (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name")) }}
    {{- end }}
    {{- if $live }}
      {{- range list "karpenter" "kube-system" $.release.Namespace }}
        {{- $owners = append $owners (list . "karpenter-crd") }}
      {{- end }}
    {{- end }}

    {{- /* The API server would refuse too, but only after Helm has changed the other CRDs. */}}
    {{- $served := list }}
    {{- range .spec.versions }}
      {{- $served = append $served .name }}
    {{- end }}
    {{- range dig "status" "storedVersions" list $live }}
      {{- if not (has . $served) }}
        {{- fail (printf "%s may still have objects stored as %s, which kerf does not serve. Follow the steps that `kerf migrate` prints first" $name .) }}
      {{- end }}
    {{- end }}
  {{- end }}

  {{- /*
  An upgrade deletes the CRDs that the release had and this chart lacks, and a Provisioner takes its nodes
  with it. And v1 must not come before the migration, which could then not tell old nodes from new.
  */}}
  {{- $pools := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodepools.karpenter.sh" }}
  {{- $isOurs := eq "keep" (dig "metadata" "annotations" "helm.sh/resource-policy" "" $pools) }}
  {{- range list "provisioners.karpenter.sh" "machines.karpenter.sh" "awsnodetemplates.karpenter.k8s.aws" }}
    {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" . }}
    {{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live }}
    {{- $wouldGo := and $.release.IsUpgrade (or (eq $owner $.release.Name) (not (or $owner $isOurs))) }}
    {{- if and $live (or (not $pools) $wouldGo) }}
      {{- fail (printf "the cluster still has the CRD %s. Follow the steps that `kerf migrate` prints first" .) }}
    {{- end }}
  {{- end }}

  {{- range uniq $owners }}
    {{- $namespace := first . }}
    {{- $owner := last . }}
    {{- if not (and (eq $owner $.release.Name) (eq $namespace $.release.Namespace)) }}
      {{- range (lookup "v1" "Secret" $namespace "").items }}
        {{- $labels := .metadata.labels | default dict }}
        {{- if and (eq .type "helm.sh/release.v1") (eq (get $labels "name") $owner) (has (get $labels "status") (list "deployed" "failed")) }}
          {{- fail (printf "the CRDs belong to the release %s in %s, and uninstalling that one could still delete them and every node. Upgrade it to this chart instead: helm upgrade %s CHART --namespace %s --take-ownership (that removes all else from the release, so if it holds more than the CRDs, swap its subchart for this one)" $owner $namespace $owner $namespace) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
