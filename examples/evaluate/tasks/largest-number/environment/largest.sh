#!/bin/sh
sort | tail -n 1
