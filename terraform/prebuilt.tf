# A release that was built elsewhere, such as staging's. The module then builds nothing itself. It keeps its registry
# and its build account, with which Cloud Functions makes an image of the bundle, and its bucket, which holds the config.

variable "image" {
  description = "The worker's image, by digest, from any registry that Cloud Run can read. Needs function_bundle. cloudbuild.yaml builds both."
  type        = string
  default     = null

  validation {
    condition     = var.image == null || can(regex("^[^@\\s]+/[^@\\s]+@sha256:[0-9a-f]{64}$", var.image))
    error_message = "image must be an address with a digest, as HOST/PATH@sha256:…. `gcloud artifacts docker images describe IMAGE:TAG` shows it."
  }

  validation {
    condition     = (var.image == null) == (var.function_bundle == null) && (var.image == null || var.release == null)
    error_message = "Give image and function_bundle together, and without release."
  }
}

variable "function_bundle" {
  description = "The autoscaler's bundle, as gs://BUCKET/OBJECT. Needs image. Give each release's another name, or the function is not updated."
  type        = string
  default     = null

  validation {
    condition     = var.function_bundle == null || can(regex("^gs://[^/]+/.+$", var.function_bundle))
    error_message = "function_bundle must be an address such as gs://my-releases/bundles/v1.zip."
  }
}

# tflint-ignore: terraform_typed_variables # See given.tf.
variable "function_repository" {
  description = "Where Cloud Functions keeps the image that it makes of the bundle, as projects/PROJECT/locations/REGION/repositories/NAME. The default is the module's own. With kms_key, it must have the same key."
  default     = false
  nullable    = false

  validation {
    condition     = var.function_repository == false || can(regex("^projects/[^/]+/locations/[^/]+/repositories/[^/]+$", var.function_repository))
    error_message = "function_repository must look like projects/PROJECT/locations/REGION/repositories/NAME."
  }
}

locals {
  prebuilt = var.image != null

  prebuilt_bundle = try(regex("^gs://(?P<bucket>[^/]+)/(?P<object>.+)$", var.function_bundle), null)
  # Empty unless the image is in Artifact Registry. A project with a domain has a slash in place of its colon.
  prebuilt_repository = [
    for found in try(regexall("^(?P<location>[a-z0-9-]+)-docker\\.pkg\\.dev/(?P<project>(?:[^/]+\\.[^/]+/)?[^/]+)/(?P<name>[^/]+)/", var.image), []) :
    merge(found, { project = replace(found.project, "/", ":") })
  ]
}
