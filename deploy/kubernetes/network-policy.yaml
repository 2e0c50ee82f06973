# Anyone may visit. The control port is for shunt's own pods, and for namespaces labelled `shunt-control: allowed`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shunt
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: shunt}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: redirects}]
    - ports: [{port: control}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: shunt}
        - namespaceSelector:
            matchLabels: {shunt-control: allowed}
