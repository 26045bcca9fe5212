variable "existing_topics" {
  description = "Topics that already exist, by name, or as projects/PROJECT/topics/NAME in another project. The worker may publish to them. They get the subscriptions that the config lists, and no default one."
  type        = set(string)
  default     = []
  nullable    = false
}

variable "existing_subscriptions" {
  description = "Those of the config's subscriptions that already exist, by name, or as projects/PROJECT/subscriptions/NAME in another project. They get the alert, and nothing about them changes."
  type        = set(string)
  default     = []
  nullable    = false
}

variable "topic_retention_days" {
  description = <<-EOT
    How long a topic keeps messages for subscriptions that are yet to be created, which can seek back to them. With 0, a
    topic that has no subscription discards what it is sent. Pub/Sub bills the storage.
  EOT
  type        = number
  default     = 1
  nullable    = false

  validation {
    condition     = contains(range(32), var.topic_retention_days)
    error_message = "topic_retention_days must be a whole number from 0 to 31."
  }
}

locals {
  topic_sinks = [
    for sink in local.lock.topics : {
      project = lookup(local.filled, sink.project, sink.project)
      name    = lookup(local.filled, sink.name, sink.name)
      lists   = [for names in [sink.subscriptions] : [for name in names : lookup(local.filled, name, name)] if names != null]
      ordered = sink.ordered
    }
  ]

  # What is in the config's own project goes by its name alone, in addresses and in the existing_ variables.
  topic_writers = {
    for sink in local.topic_sinks : sink.project == local.project ? sink.name : "projects/${sink.project}/topics/${sink.name}" => sink...
  }
  topics = {
    for id, sinks in local.topic_writers : id => {
      project = sinks[0].project
      name    = sinks[0].name
      path    = "projects/${sinks[0].project}/topics/${sinks[0].name}"
      ordered = anytrue(sinks[*].ordered)
      # As in lib/sinks/pubsub/config.ts, except that an existing topic's owner decides who reads it.
      subscriptions = distinct(
        length(concat(sinks[*].lists...)) > 0 || contains(var.existing_topics, id) ? flatten(sinks[*].lists) : [sinks[0].name]
      )
    }
  }

  # Subscription => each topic that lists it.
  subscription_uses = {
    for use in flatten([for topic in values(local.topics) : [for name in topic.subscriptions : { name = name, topic = topic }]]) :
    use.topic.project == local.project ? use.name : "projects/${use.topic.project}/subscriptions/${use.name}" => use...
  }
  subscriptions = { for id, uses in local.subscription_uses : id => uses[0] }

  new_subscription_advice = "Put a new name in its place in `subscriptions`. ${var.allow_data_deletion ? "Drain the old one first, since allow_data_deletion deletes it." : "The old one keeps its messages: drain it, then delete it."}"
}

resource "google_pubsub_topic" "this" {
  for_each = { for id, topic in local.topics : id => topic if !contains(var.existing_topics, id) }

  project      = each.value.project
  name         = each.value.name
  labels       = local.labels
  kms_key_name = local.kms_key
  # The subscriptions of a deleted topic never attach to a new one of the same name.
  deletion_policy = local.data_deletion_policy

  message_retention_duration = var.topic_retention_days == 0 ? null : "${var.topic_retention_days * 86400}s"

  # See left-behind.tf.
  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/scripts/leave-behind.sh", self.deletion_policy, can(self.labels["millrace"]) ? "applied" : "imported"]
    command     = self.id
  }

  lifecycle {
    # The module does not change these, so it keeps what was set by hand.
    ignore_changes = [schema_settings, kms_key_name, message_storage_policy, message_transforms, ingestion_data_source_settings, tags]
  }

  depends_on = [terraform_data.ready]
}

# Terraform prints the next line with any error from Pub/Sub, and cannot ask beforehand whether a subscription exists.
resource "google_pubsub_subscription" "this" { # If it already exists (409), list it in existing_subscriptions.
  for_each = { for id, subscription in local.subscriptions : id => subscription if !contains(var.existing_subscriptions, id) }

  project         = each.value.topic.project
  name            = each.value.name
  topic           = each.value.topic.path
  labels          = local.labels
  deletion_policy = local.data_deletion_policy

  enable_message_ordering = each.value.topic.ordered
  # 31 days, the most that Pub/Sub allows.
  message_retention_duration = "2678400s"

  # By default, Pub/Sub deletes a subscription that nobody has read for 31 days.
  expiration_policy {
    ttl = ""
  }

  # See left-behind.tf.
  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/scripts/leave-behind.sh", self.deletion_policy, can(self.labels["millrace"]) ? "applied" : "imported"]
    command     = self.id
  }

  lifecycle {
    # The provider would replace it for the first line's, and so delete its messages. The rest are its subscriber's to set.
    ignore_changes = [
      topic, enable_message_ordering, filter, tags,
      push_config, bigquery_config, cloud_storage_config, dead_letter_policy, retry_policy, enable_exactly_once_delivery,
      retain_acked_messages, message_transforms,
    ]

    precondition {
      condition     = length(local.subscription_uses[each.key]) == 1
      error_message = "The topics ${join(" and ", local.subscription_uses[each.key][*].topic.name)} would share the subscription ${each.key}, but a subscription reads one topic. Give each its own name in `subscriptions`."
    }

    # Pub/Sub's word for a topic that is gone. A new topic of the same name does not feed the old subscription.
    postcondition {
      condition     = self.topic != "_deleted-topic_"
      error_message = "The topic of the subscription ${each.key} was deleted, so it gets nothing more. Drain it, run `gcloud pubsub subscriptions delete ${each.value.name} --project=${each.value.topic.project}`, and apply again."
    }

    postcondition {
      condition     = contains([each.value.topic.path, "_deleted-topic_"], self.topic)
      error_message = "The subscription ${each.key} belongs to ${self.topic}, and Pub/Sub cannot move it to ${each.value.topic.path}. ${local.new_subscription_advice}"
    }

    # One that is ordered also serves a topic that no longer is.
    postcondition {
      condition     = self.enable_message_ordering == true || !each.value.topic.ordered
      error_message = "The topic ${each.value.topic.name} has an ordering_key, or a transform on a stream, but Pub/Sub cannot add ordering to its subscription ${each.key}. ${local.new_subscription_advice}"
    }
  }

  depends_on = [terraform_data.ready, google_pubsub_topic.this]
}

resource "google_pubsub_topic_iam_member" "worker" {
  for_each = local.topics

  project = each.value.project
  topic   = each.value.name
  role    = "roles/pubsub.publisher"
  member  = "serviceAccount:${local.accounts["worker"]}"

  # A subscription gets only what is published after it exists, and no worker can publish without this.
  depends_on = [terraform_data.ready, google_pubsub_topic.this, google_pubsub_subscription.this]
}

output "subscriptions" {
  description = "The subscriptions of the topics."
  value       = [for each in local.subscriptions : "projects/${each.topic.project}/subscriptions/${each.name}"]

  precondition {
    condition     = length(setsubtract(var.existing_subscriptions, keys(local.subscriptions))) == 0
    error_message = "existing_subscriptions lists ${join(", ", setsubtract(var.existing_subscriptions, keys(local.subscriptions)))}, which no topic has in `subscriptions`. Add it there, write it as in the config (in another project, as projects/PROJECT/subscriptions/NAME), or remove it."
  }
}

output "topics" {
  description = "The topics that the pipelines publish to."
  value       = [for topic in local.topics : topic.path]

  precondition {
    condition     = length(setsubtract(var.existing_topics, keys(local.topics))) == 0
    error_message = "existing_topics lists ${join(", ", setsubtract(var.existing_topics, keys(local.topics)))}, which no pipeline publishes to. Write it as in the config (in another project, as projects/PROJECT/topics/NAME), or remove it."
  }
}
