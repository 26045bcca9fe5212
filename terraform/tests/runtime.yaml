name: twenty-letters-long1
project: test-project
region: europe-west1
pipelines:
  events:
    rabbitmq:
      url: amqps://${USER}:${PASSWORD}@broker.example.com
      management_url: https://${USER}:${SAME_PASSWORD}@broker.example.com
      queue: events
    pubsub: { topic: events }
scaling: { min: 2 }
station:
  local: { url: "${LOCAL_URL}" }
  master: { url: "${MASTER_URL}" }
