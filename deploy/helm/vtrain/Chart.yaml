apiVersion: v2
name: vtrain
description: The vtrain coordinator, which runs each training job as an Indexed Job
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
