replicas: 1
image: registry.example.com/hello:1.0
greeting: Hello
