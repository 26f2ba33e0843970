"""Memory as seen from outside a process: meters, process trees and traces."""
