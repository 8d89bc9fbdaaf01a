apiVersion: v2
name: hello
version: 1.0.0
description: A web server with a generated password.
