apiVersion: v2
name: tollgate
description: An API gateway with distributed rate limiting
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
