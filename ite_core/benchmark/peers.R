# Fits one of R's estimators for peers.py.
#
#   Rscript peers.R PACKAGE DIRECTORY SEED
#
# DIRECTORY holds train.csv (the target, the arm, then the features) and new.csv (the features).
# The predictions are written there as predictions.csv.

arguments <- commandArgs(trailingOnly = TRUE)
get_path <- function(name) file.path(arguments[2], name)
train <- as.matrix(read.csv(get_path("train.csv"), header = FALSE))
test_features <- unname(as.matrix(read.csv(get_path("new.csv"), header = FALSE)))
values <- train[, 1]
arm <- train[, 2]
features <- unname(train[, -(1:2), drop = FALSE])
seed <- as.integer(arguments[3])
set.seed(seed)

run_causal_forest <- function() {
  forest <- grf::causal_forest(features, values, arm, num.threads = 1, seed = seed)
  result <- predict(forest, test_features, estimate.variance = TRUE, num.threads = 1)
  effect <- result$predictions
  margin <- qnorm(0.975) * sqrt(result$variance.estimates)
  data.frame(effect, effect_low = effect - margin, effect_high = effect + margin)
}

# One BART of the target on the arm and the features (Hill 2011), with a probit link for a risk.
run_bart <- function() {
  fitted <- dbarts::bart(
    cbind(arm, features, deparse.level = 0), values,
    rbind(cbind(0, test_features), cbind(1, test_features)),
    keeptrainfits = FALSE, verbose = FALSE
  )
  draws <- if (all(values %in% 0:1)) pnorm(fitted$yhat.test) else fitted$yhat.test
  control_columns <- seq_len(nrow(test_features))
  effects <- draws[, -control_columns] - draws[, control_columns]
  limits <- apply(effects, 2, quantile, c(0.025, 0.975))
  data.frame(
    comparator = colMeans(draws[, control_columns]), arm = colMeans(draws[, -control_columns]),
    effect = colMeans(effects), effect_low = limits[1, ], effect_high = limits[2, ]
  )
}

result <- switch(arguments[1], grf = run_causal_forest(), dbarts = run_bart())
write.csv(result, get_path("predictions.csv"), row.names = FALSE)
