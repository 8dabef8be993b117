# These do nothing unless the cluster's network plugin enforces network policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agents-reach-only-the-proxy
  namespace: stategate-agents
spec:
  podSelector: {}
  policyTypes: [Egress]
  # Add the address of your model's API. Do not open port 443 to everywhere: tool servers listen there too.
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: stategate}
          podSelector:
            matchLabels: {app.kubernetes.io/name: stategate}
      ports:
        - {protocol: TCP, port: 8080}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tools-answer-only-the-proxy
  namespace: stategate-tools
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: stategate}
          podSelector:
            matchLabels: {app.kubernetes.io/name: stategate}
        # Each other, and so their databases.
        - podSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: the-proxy-answers-labelled-namespaces
  namespace: stategate
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: stategate}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {stategate/may-call: "true"}
      ports:
        - {protocol: TCP, port: 8080}
