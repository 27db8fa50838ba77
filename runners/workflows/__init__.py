"""A module for each verb, named as the verb. The folders hold what several verbs share."""
