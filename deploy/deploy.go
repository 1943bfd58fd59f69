// Package deploy holds what defines the real servers: one Maven pom per server
// version, shared by the tests and by the images of docker-compose.yml.
package deploy

import "embed"

// Poms holds NAME/pom.xml for each server, such as kafka-0.8.2.1/pom.xml.
//
//go:embed */pom.xml
var Poms embed.FS

// Log4j sends the log of Kafka before 4.0 to stderr.
//
//go:embed log4j.properties
var Log4j string

// Log4j2 does the same for Kafka 4.0 and later.
//
//go:embed log4j2.properties
var Log4j2 string
