apiVersion: v1
kind: Namespace
metadata:
  name: stategate
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: stategate-agents
  labels:
    stategate/may-call: "true"
    # A pod on its node's network would be outside every network policy.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: Namespace
metadata:
  name: stategate-tools
